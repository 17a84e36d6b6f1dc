"""What any program needs of the controller: files, processes, git and cancellation."""

"""The frozen models and the errors that several folders share. No I/O."""

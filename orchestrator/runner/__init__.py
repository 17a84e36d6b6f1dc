"""From a request to a stored run: plan, build, visit."""

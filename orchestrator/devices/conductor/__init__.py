"""The program that holds a device's lock and drives its rounds, and our side of its talk."""

"""Frozen snapshots of the devices, their memory and the install, and the history that the dashboard draws."""

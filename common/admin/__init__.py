"""The commands and the console that the owner runs on the host. A worker never imports this package."""

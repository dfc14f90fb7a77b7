"""Download handlers for the protocols beside HTTP. Each is one file with a `Handler`, named in `urls.OTHER_PORTS`."""

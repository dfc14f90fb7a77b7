"""Download handlers for the protocols beside HTTP. Each is named in the settings and in `urls.OTHER_PORTS`."""

"""Where samples come from, and how they are dealt to devices. Nothing here needs torch."""

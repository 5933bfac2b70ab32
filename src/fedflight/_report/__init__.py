"""Pictures and offline HTML pages, drawn from plain data."""

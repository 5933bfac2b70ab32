"""Site lists and airspace outlines, from spreadsheets and GIS files."""

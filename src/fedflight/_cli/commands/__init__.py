"""A module for each command, with a function of the same name. Each imports the library inside that function."""

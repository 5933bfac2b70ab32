"""UAVs sense, train and upload to a base station, in the least time. Each clock is a package with the same files."""

"""The elimination of a Cox baseline that jumps at every event time."""

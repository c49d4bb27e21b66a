"""Tables of data, as typed columns."""

"""What the caller gives: options and readings, and the scheme that they settle."""

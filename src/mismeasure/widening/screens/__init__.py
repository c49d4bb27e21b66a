"""Cheap tests at a fitted mode, one kind of departure to a file. Each proposes the widenings that would mend it."""

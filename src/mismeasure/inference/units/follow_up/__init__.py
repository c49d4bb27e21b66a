"""The unit integral of a person whose hidden values move their hazards over the follow-up."""

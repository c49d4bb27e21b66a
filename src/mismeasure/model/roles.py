"""What an equation or a parameter is for. Code that needs to know asks this, and never reads it off a name."""

from enum import StrEnum


class Role(StrEnum):
    OUTCOME = "outcome"  # the outcome's equation, its coefficients and its family's own parameters
    COMPETING = "competing"  # the same, for the hazard of a competing cause
    BASELINE = "baseline"  # the pieces of a baseline hazard
    EFFECT = "effect"  # the law of a random or structured effect
    EXPOSURE = "exposure"  # how a true variable varies
    BERKSON = "berkson"  # its scatter about an assigned value, or about the L of a mixture
    READING = "reading"  # an unbiased measurement, with the sd and any shift of its error
    CENSORED = "censored"  # a reading that is known only to lie beyond a limit
    INDIRECT = "indirect"  # a surrogate or an instrument
    SHAPE = "shape"  # the form of a law. Such a parameter is integrated over, but is not reported

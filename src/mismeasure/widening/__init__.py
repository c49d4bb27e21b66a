"""Lets the data widen a model that they contradict. `search` has the one mechanism; `screens` has each kind."""

"""A builder of pickles that call a function, for the tests of the restricted loaders."""


class PickledCall:
    """Pickles as the call ``function(*args)``, followed by setting the result's ``state``."""

    def __init__(self, function, *args, state=None):
        self.reduce_value = function, args, state

    def __reduce__(self):
        return self.reduce_value

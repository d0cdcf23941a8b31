"""The one error, and the one warning, that users are meant to see."""


class UserError(ValueError):
    """The user's mistake. Its message names the cause and the cure; commands exit with 2.

    Raise it on every rank alike, or inside `Comm.agreeing`, so that no rank is left waiting.
    """


class ClusteringWarning(UserWarning):
    """The result is right for the parameters, but probably not what was wanted."""

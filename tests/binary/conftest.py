from ..diagnose.workshop import shop, tools  # noqa: F401

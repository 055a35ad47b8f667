from .workshop import shop, tools  # noqa: F401

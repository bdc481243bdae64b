from dshslim.home.install import expectation_of

__all__ = ["expectation_of"]

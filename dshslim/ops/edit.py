from dshslim.ops.slim import Edit

__all__ = ["Edit"]

"""Where cases come from: ATK case files and designs, and the values that they describe."""

from trueport.cases.designs.run import expand

__all__ = ["expand"]

"""Find out whether a kernel still computes the right thing, and why not.

The public interface is what these list in their `__all__`: `trueport.check`, `trueport.cases`,
`trueport.backends`, `trueport.testing`, `trueport.layer`, `trueport.schema`, `trueport.int8`,
`trueport.report` and `trueport.errors`. Every other module may change.
"""

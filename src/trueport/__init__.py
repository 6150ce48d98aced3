"""Find out whether a kernel still computes the right thing, and why not.

The public interface is what `trueport.check`, `trueport.cases`, `trueport.layer`,
`trueport.schema`, `trueport.int8`, `trueport.report` and `trueport.errors` list in their `__all__`.
Every other module may change.
"""

"""What is done to rows before they are centred: one chain of stored steps, which a model keeps."""

from fewdims.preparation.chain import Preparation

__all__ = ["Preparation"]

"""topk, beam_step and sample on a vocabulary that is sharded over a torch.distributed group.

Every process of the group makes the same call with its own shard, and all get the whole result, with token
ids of the whole vocabulary. If their calls differ, or one of them fails, all raise.
"""

from kbest.distributed._beam_step import beam_step
from kbest.distributed._sample import sample
from kbest.distributed._topk import topk

__all__ = ["beam_step", "sample", "topk"]

"""One call of each operator on a [4, 30] array of float32, in code that every framework can compile."""

import kbest


def flags(array):
    """0 or 1 for each item, as int32."""
    positive = array > 0
    return positive.int() if hasattr(positive, "int") else positive.astype("int32")


def merge(x):
    left, right = kbest.topk(x[:, :15], 3), kbest.topk(x[:, 15:], 3)
    return kbest.topk_merge([left.values, right.values], [left.indices, right.indices], 4, offsets=[0, 15])


DIFFERENTIABLE = {
    "topk": lambda x: kbest.topk(x, 3),
    "topk-lengths": lambda x: kbest.topk(x, 3, 0, lengths=flags(x[0]) + 2, index_dtype="int32"),
    "topk-scalar": lambda x: kbest.topk(x[0, 0, ...], 1),
    "sort": lambda x: kbest.sort(x, 0, True, stable=True),
    "kth_value": lambda x: kbest.kth_value(x, 5, largest=False),
    "kth_value-keepdim": lambda x: kbest.kth_value(x, 2, 0, keepdim=True),
    "cumsum": lambda x: [kbest.cumsum(x, 0)],
    "cumsum-exclusive": lambda x: [kbest.cumsum(x, exclusive=True)],
    "softmax": lambda x: [kbest.softmax(x)],
    "log_softmax": lambda x: [kbest.log_softmax(x, 0)],
    "project": lambda x: [kbest.project(x[:2], x[1:], x[0, :3])],
    "project-tokens": lambda x: [kbest.project(x, x * 2, tokens=[3, 0, 3])],
}

CALLS = {
    **DIFFERENTIABLE,
    "topk_indices": lambda x: [kbest.topk_indices(x, 2, 0, False)],
    "topk_merge": merge,
    "beam_step": lambda x: kbest.beam_step(
        x.reshape(2, 2, -1), x[:2, :2], 3, temperature=0.7, banned_tokens=flags(x[0, :2])
    ),
    "sample": lambda x: kbest.sample(x, top_p=flags(x[:, 0]) * 0.4 + 0.5, seed=2**64 - 1, offset=3),
    "sample-scored": lambda x: kbest.sample(x, top_k=5, seed=flags(x[:, 1]), top_log_probs=2),
}

from streamfit_client.testing import sent_samples

STREAM = "streamfit:{clicks}:samples"


def numbers(redis):
    """The feature `n` of each sample that reached the stream."""
    return [sample["features"]["n"] for sample in sent_samples(redis, "clicks")]

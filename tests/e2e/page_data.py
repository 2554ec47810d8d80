"""Reads the data of an HTML report, as libpp/page/data.js describes it."""
import collections
import json
import re


def data_of(page):
    return json.loads(re.search(r'(?s)<script id="data"[^>]*>(.*?)</script', page)[1])


def path_of(data, frame):
    """Names, outermost first."""
    frames, names = data["frames"], []
    while True:
        names.append(data["functions"]["name"][frames["fn"][frame]])
        if not frames["up"][frame]:
            return ";".join(reversed(names))
        frame -= frames["up"][frame]


def stacks_of(data, event, measure="samples", bucket=None):
    stacks, result = event["stacks"], collections.Counter()
    if bucket is None:
        pairs = zip(stacks["frame"], stacks[measure])
    else:
        slices = event["slices"]
        pairs = ((stacks["frame"][slices["stack"][i]], slices[measure][i])
                 for i in range(*slices["first"][bucket:bucket + 2]))
    for frame, value in pairs:
        result[path_of(data, frame)] += value
    return result

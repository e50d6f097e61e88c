"""Read a report without a browser."""

import base64
import gzip
import json
import re
from html import unescape


def read_report(path):
    """Give the page's text, and the data that its script draws."""
    body, data = re.search(
        r'(?s)<main>(.*)</main>.*?id="data">(.*?)</script>', path.read_text("utf-8")
    ).groups()
    text = " ".join(unescape(re.sub("<[^>]*>", " ", body)).split())
    return text, json.loads(gzip.decompress(base64.b64decode(data)))

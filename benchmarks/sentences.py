"""Read the summary and the report of each table in a zip of CSV files, and list what contradicts what.

python benchmarks/sentences.py [--every N] [--first N] [--show] [--corpus ../shared/data/corpus.zip]

Only the text is read, as a user would. For complete tables, its claims are also held against NumPy.
"""

import argparse
import re
import sys
import tempfile
import warnings
import zipfile
from html import unescape
from pathlib import Path

import numpy as np
import pandas as pd

import fewdims

CORPUS = Path(__file__).parents[2] / "shared/data/corpus.zip"
SHARE = r"[<>]?[\d.]+%"
OPTIONS = [
    {},
    {"scale": True},
    {"scale": True, "n_components": 0.9, "rotation": "varimax"},
    {"scale": True, "rotation": "oblimin"},
]


def plain(html):
    return " ".join(unescape(re.sub("<[^>]*>", " ", html)).split())


def number(text):
    return float(text.strip("<>%").replace(",", "").replace("−", "-"))


class Texts:
    """What an analysis says: its summary, and its report's findings and tables."""

    def __init__(self, analysis, folder):
        analysis.to_html(folder / "report.html")
        page = (folder / "report.html").read_text("utf-8")
        page = page[page.index("<main>") : page.index("</main>")]
        self.printed = analysis.summary()
        self.summary, self.report = " ".join(self.printed.split()), plain(page)
        self.findings = {
            topic: plain(text) for topic, text in re.findall(r"(?s)<dt>(.*?)</dt>(.*?)</dd>", page)
        }
        self._page = page

    def table(self, title):
        found = re.search(rf"(?s)>{title}</(?:h3|summary)>.*?<tbody>(.*?)</tbody>", self._page)
        rows = re.findall(r"(?s)<tr>(.*?)</tr>", found[1]) if found else []
        cells = ([plain(cell) for cell in re.findall(r"(?s)<t[hd].*?</t[hd]>", row)] for row in rows)
        return {row[0]: row[1:] for row in cells}


def counts_and_shares(texts):
    stated = [
        re.search(rf"([\d,]+) components? keeps? ({SHARE}) of the variance", text).groups()
        for text in (texts.summary, texts.findings["Dimensions"])
    ]
    (count, share), rules = stated[0], texts.table("What each rule would keep")
    variance = list(texts.table("Variance").values())
    yield stated[0] == stated[1], "the summary and the report keep different shares"
    yield rules["Kept here"] == [count], "the rules' table keeps another count"
    if len(variance) == number(count) > 0:
        yield variance[-1][2] == share, "the report's running share ends elsewhere"
        yield re.findall(rf"PC\d+ \S+ {SHARE} ({SHARE})", texts.summary)[-1] == share, "so does the summary's"
    for text in (texts.summary, texts.report):
        if (
            found := re.search(r"Parallel analysis.{0,30} finds (\w+) components?", text)
        ) and "Parallel analysis" in rules:
            yield (
                [found[1].replace("no", "0")] == rules["Parallel analysis"],
                "parallel analysis finds two counts",
            )
    if found := re.search(r"would keep: .*parallel (\d+)", texts.summary):
        yield [found[1]] == rules["Parallel analysis"], "the summary's rules are not the report's"
    if found := re.search(r"to exceed (\d+)% of the variance", texts.summary):
        yield number(share) >= number(found[1]), "the components do not exceed their fraction"


def verdict(texts, scaled):
    """`scaled` is what the same analysis says with scaling."""
    said = texts.findings["Dimensions"]
    denied = "not reducible" in said
    yield denied == ("not reducible" in scaled.findings["Dimensions"]), "the verdict depends on the units"
    yield denied or "not reducible" not in texts.summary, "only the summary says not reducible"
    yield not (denied and "are correlated" in said), "not reducible, yet correlated"
    yield denied or "finds no correlation" not in said, "reducible, yet uncorrelated"
    if found := texts.table("What each rule would keep").get("Parallel analysis"):
        explained = re.search(
            "call is close|gaps are estimated|hide their structure|nothing to reduce|no variance beyond", said
        )
        yield bool(explained) or denied == (found == ["0"]), "the verdict differs from parallel analysis"
    if found := re.search(r"then (.*? keeps? \S+%)", texts.findings.get("Caution", "")):
        yield f"{found[1]} of the variance" in scaled.summary, "scaling keeps something else than promised"
    cautioned = "If their units differ" in texts.summary
    yield cautioned == ("If their units differ" in texts.report), "only one of the two cautions"
    yield (
        not cautioned or texts.summary.index("Caution") < texts.summary.index(" keep"),
        "the caution comes late",
    )


def meanings(texts):
    loadings = texts.table("Loadings")
    sentences = re.findall(
        r"[PR]C(\d+) \((\S+)\) (.*?)\.(?= [PR]C\d+ \(| No large| Not described|$)",
        texts.findings.get("Meaning", ""),
    )
    variances = list(texts.table("Variance").values())
    for at, share, sentence in sentences:
        yield share == variances[int(at) - 1][1], "a component has two shares"
        for verb, names in re.findall(r"(rises|falls) with (.*?)(?=, and falls|$)", sentence):
            for name in loadings.keys() & re.split(", | and ", names):
                loading = number(loadings[name][int(at) - 1])
                yield (
                    loading * (1 if verb == "rises" else -1) > 0,
                    f"{name} {verb}, and its loading is {loading}",
                )


def stability(texts, analysis):
    said = texts.findings.get("Stability", "")
    if "is named only if" in said:
        found = analysis.intervals()
        low, high, close = found.loadings.low, found.loadings.high, "too close" in said
        for name, sentence in re.findall(
            r"([PR]C\d+) \(\S+\) (.*?)\.(?= [PR]C\d+ \(| No large| Not described|$)",
            texts.findings["Meaning"],
        ):
            for variable in set(low.index) & set(
                re.split(", and falls with |^rises with |^falls with |, | and ", sentence)
            ):
                yield low[name][variable] * high[name][variable] > 0, f"{variable} is named, and may be 0"
        yield (
            (low <= analysis.loadings).all(axis=None) and (analysis.loadings <= high).all(axis=None),
            "a loading lies outside its interval",
        )
        yield not (close and "apart from" in said), "close, and yet apart"
        yield bool(analysis.rotation) or close == bool(found.close), "the intervals find other neighbours"
        yield close or "too close" not in texts.summary, "only the summary finds close neighbours"
    for row in texts.table("Variance").values():
        if len(row) > 3 and " to " in row[3]:
            low, high = map(number, row[3].split(" to "))
            yield 0.99 * low <= number(row[0]) <= 1.01 * high, "a variance lies outside its interval"
    if found := re.search(r"disagree widely, from (\S+) to (\S+)\.", texts.findings["Dimensions"]):
        counts = [
            number(row[0])
            for name, row in texts.table("What each rule would keep").items()
            if name != "Kept here"
        ]
        yield (min(counts), max(counts)) == tuple(map(number, found.groups())), "the rules span another range"


def outliers(texts, analysis):
    if found := re.match(r"([\d,]+) of ([\d,]+) rows", texts.findings["Outliers"]):
        yield number(found[2]) == analysis.model.n_samples, "outliers are counted among other rows"
    flagged = number(found[1]) if found else 0
    yield flagged == analysis.outliers()["outlier"].sum(), "the outliers' table flags another count"


def honesty(texts, analysis):
    both, diagnostics = texts.summary + texts.report, analysis.model.diagnostics
    gaps = re.findall(r"\b(nan|inf|NaT|None)\b", " ".join(texts.findings.values()))
    yield set(gaps) <= set(analysis.loadings.index), "a gap shows"
    if diagnostics.filled_cells:
        yield not re.search("relative error|meets the accuracy", both), "an estimate claims to be exact"
    yield diagnostics.converged != ("did not converge" in texts.findings.get("Caution", "")), "convergence"


def against_numpy(texts, values):
    """Claims that the data itself must bear out, with margins far beyond chance."""
    values = values[:, values.std(axis=0) > 1e-9 * np.abs(values).max(axis=0)]
    if values.shape[1] > 1:
        largest = np.linalg.eigvalsh(np.corrcoef(values.T))[-1]
        edge = (1 + np.sqrt(values.shape[1] / len(values))) ** 2
        yield largest < 1.5 * edge or "not reducible" not in texts.report, "strong correlations are denied"
    if found := re.search(
        rf"holds? ({SHARE}) of .* the other ([\d,]+ )?variable", texts.findings.get("Caution", "")
    ):
        variances = np.sort(values.var(axis=0))
        held = 100 * variances[int(number(found[2] or "1")) :].sum() / variances.sum()
        yield abs(held - number(found[1])) <= 0.1, "the dominant variables hold another share"


def contradictions(path, folder, show=False):
    """Give each fault in what fewdims says about a file: unscaled, scaled, and rotated."""
    analyses = [fewdims.analyze(path, **options) for options in OPTIONS]
    said = [Texts(analysis, folder) for analysis in analyses]
    frame = pd.read_csv(path, low_memory=False).reindex(columns=analyses[0].model.feature_names)
    complete = frame.notna().all(axis=None) and frame.select_dtypes("number").shape == frame.shape
    for options, analysis, texts in zip(OPTIONS, analyses, said, strict=True):
        checks = [*counts_and_shares(texts), *verdict(texts, said[1]), *meanings(texts)]
        checks += [*outliers(texts, analysis), *honesty(texts, analysis), *stability(texts, analysis)]
        checks += against_numpy(texts, frame.to_numpy(float)) if complete else ()
        yield from (f"{options}: {fault}" for holds, fault in checks if not holds)
        if show:
            print(
                f"\n{path.name} {options}",
                *(f"{topic}: {text}" for topic, text in texts.findings.items()),
                sep="\n",
            )


def sweep(corpus, chosen, show=False):
    """Give each chosen table's name and faults."""
    with (
        zipfile.ZipFile(corpus) as archive,
        tempfile.TemporaryDirectory() as folder,
        warnings.catch_warnings(),
    ):
        warnings.simplefilter("ignore", fewdims.AccuracyWarning)
        for name in archive.namelist()[chosen] if isinstance(chosen, slice) else chosen:
            try:
                yield name, list(contradictions(Path(archive.extract(name, folder)), Path(folder), show))
            except np.linalg.LinAlgError as error:
                yield name, [f"the fit fails: {error}"]
            except fewdims.FewdimsError as error:
                print(f"{name} is refused: {error}", file=sys.stderr)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="tables in the zip; by default all")
    parser.add_argument("--corpus", default=CORPUS)
    parser.add_argument("--every", type=int, default=1)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--show", action="store_true", help="print the findings")
    arguments = parser.parse_args()
    tables = faulty = 0
    for name, faults in sweep(
        arguments.corpus, arguments.names or slice(arguments.first, None, arguments.every), arguments.show
    ):
        tables, faulty = tables + 1, faulty + bool(faults)
        for fault in faults:
            print(name, fault, flush=True)
    print(f"{faulty} of {tables} tables have a contradiction.")
    sys.exit(bool(faulty))

"""PLINK files, against NumPy on the same calls and against what PLINK 2 printed for HapMap 3."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fewdims
from fewdims import FewdimsError
from fewdims.cli import main

pytest.importorskip("bed_reader")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def drawn(n, d, seed=0, gaps=0.02):
    rng = np.random.default_rng(seed)
    shares = rng.beta(2, 3, (4, d))[rng.choice(4, n, p=[0.4, 0.3, 0.2, 0.1])]
    return np.where(rng.random((n, d)) < gaps, np.nan, rng.binomial(2, shares))


def write(stem, calls, variants=None):
    """The format from its specification: two bits a sample, lowest first; 00 is two of the first allele."""
    n, d = calls.shape
    codes = np.zeros((d, -(-n // 4) * 4), np.uint8)
    codes[:, :n] = np.select([calls == 2, calls == 1, calls == 0], [0, 2, 3], 1).T
    packed = (codes.reshape(d, -1, 4) << [0, 2, 4, 6]).sum(axis=2).astype(np.uint8)
    Path(f"{stem}.bed").write_bytes(b"\x6c\x1b\x01" + packed.tobytes())
    variants = variants or [("1", f"rs{at}", "A", "G") for at in range(d)]
    lines = (f"{c}\t{name}\t0\t{at + 1}\t{a}\t{b}\n" for at, (c, name, a, b) in enumerate(variants))
    Path(f"{stem}.bim").write_text("".join(lines))
    Path(f"{stem}.fam").write_text("".join(f"f{at // 2} 00{at} 0 0 0 -9\n" for at in range(n)))
    return f"{stem}.bed"


def standardized(calls):
    seen = np.maximum((~np.isnan(calls)).sum(axis=0), 1)
    p = np.nansum(calls, axis=0) / seen / 2
    return np.nan_to_num((calls - 2 * p) / np.sqrt(np.where(p * (1 - p) > 0, 2 * p * (1 - p), 1)))


@pytest.mark.parametrize("solver", ["auto", "krylov", "svd"])
@pytest.mark.parametrize(("n", "d"), [(61, 700), (203, 40), (33, 33)])
def test_a_fit_is_the_svd_of_standardised_calls(n, d, solver):
    calls = drawn(n, d)
    calls[:, 3], calls[:, 4], calls[:, 5], calls[7] = 2, np.nan, 0, np.nan
    path = write("a", calls)
    model = fewdims.fit(path, 3, solver=solver)
    u, sigma, _ = np.linalg.svd(standardized(calls), full_matrices=False)
    assert_allclose(model.singular_values, sigma[:3], rtol=1e-5)
    assert (model.n_samples, model.feature_names[0]) == (n - 1, "rs0_A/G")
    wanted = np.abs(u[:, :3] * sigma[:3])
    wanted[7] = np.nan
    assert_allclose(np.abs(model.transform(path)), wanted, atol=1e-3 * sigma[0])
    assert_allclose(np.abs(fewdims.analyze(path, 3).scores), wanted, atol=1e-3 * sigma[0])


def test_calls_that_exceed_the_budget_are_read_again():
    path = write("a", drawn(130, 9000))
    held, streamed = (fewdims.fit(path, 3, memory=memory) for memory in ("256MB", "1MB"))
    assert_allclose(streamed.components, held.components, atol=1e-6)


@pytest.mark.parametrize(
    "options",
    [
        {"scale": False},
        {"missing": "impute"},
        {"weights": np.arange(50) % 3},
        {"top": 30, "clip": 2},
        {"exclude": [0, 5]},
        {"robust": True},
    ],
    ids=str,
)
def test_options_act_as_on_an_array(options):
    calls = drawn(50, 120)
    wanted = fewdims.fit(calls, 2, **{"scale": "binomial", "missing": "mean"} | options)
    found = fewdims.fit(write("a", calls), 2, **options)
    assert_allclose(found.singular_values, wanted.singular_values, rtol=1e-3)


def test_the_estimator_has_the_same_scale():
    path = write("a", drawn(50, 120))
    found = fewdims.PCA(2, missing="mean").fit(path).singular_values_
    assert_allclose(found, fewdims.fit(path, 2).singular_values)


def test_only_autosomes_take_part_unless_asked():
    calls, codes = drawn(30, 7), ["1", "chr2", "X", "chrY", "25", "26", "22"]
    path = write("a", calls, [(code, ".", "A", "C") for code in codes])
    model = fewdims.fit(path, 2)
    assert model.feature_names == ("1:1_A/C", "2:2_A/C", "25:5_A/C", "22:7_A/C")
    assert "Left out 3 variants" in model.diagnostics.notes[0]
    assert fewdims.fit(path, 2, columns="*").n_features == 7
    cattle = write("b", calls, [(str(code), ".", "A", "C") for code in range(23, 30)])
    assert fewdims.fit(cattle, 2).n_features == 7


def test_new_samples_are_matched_by_name_and_allele():
    calls = drawn(90, 400)
    fewdims.fit(write("a", calls[:60]), 3).save("m")
    model, new = fewdims.load("m"), calls[60:]
    new[:, 1], new[:, 2] = 0, 2
    variants, stored = [("1", f"rs{at}", "A", "G") for at in range(400)], new.copy()
    for at in range(0, 400, 2):
        variants[at], stored[:, at] = ("1", f"rs{at}", "G", "A"), 2 - new[:, at]
    variants[1], variants[2] = ("1", "rs1", "0", "G"), ("1", "rs2", "0", "A")  # only one allele was seen
    path = write("b", np.c_[stored[:, ::-1], new[:, 0]], [*variants[::-1], ("1", "other", "A", "G")])
    assert_allclose(model.transform(path), model.transform(new), atol=1e-4)


@pytest.mark.parametrize("whiten", [False, True])
def test_absent_variants_do_not_pull_scores_to_zero(whiten):
    calls = drawn(80, 2000, gaps=0)
    model = fewdims.fit(write("a", calls), 3, whiten=whiten)
    variants = [("1", f"rs{at}", "A", "G" if at < 800 else "T") for at in range(1000)]
    path = write("b", calls[:, :1000], variants)
    rows = ((calls - model.mean) / model.scale)[:, :800]
    wanted = np.linalg.lstsq(model.components[:, :800].T, rows.T)[0].T / (model.deviations if whiten else 1)
    assert_allclose(model.transform(path), wanted, atol=1e-3)
    assert_allclose(wanted.std(axis=0), model.transform(calls).std(axis=0), rtol=0.1)
    assert "1,200 of the model's 2,000 variants are absent, 200 of them" in model.read(path).notes[0]
    with pytest.raises(FewdimsError, match="Name the variants alike"):
        model.transform(write("c", calls[:, :100]))


def test_the_command_writes_as_plink_does():
    calls = drawn(40, 300)
    assert main(["fit", write("a", calls), "-k", "3", "--scores", "o.eigenvec", "--model", "m"]) == 0
    values, vectors = np.linalg.eigh(standardized(calls) @ standardized(calls).T / 300)
    table = pd.read_csv("o.eigenvec", sep="\t", dtype={"IID": str})
    assert list(table) == ["#FID", "IID", "PC1", "PC2", "PC3"]
    assert table.iloc[3, :2].tolist() == ["f1", "003"]
    assert_allclose(table.iloc[:, 2:].abs(), np.abs(vectors[:, :-4:-1]), atol=1e-4)
    assert_allclose(np.loadtxt("o.eigenval"), values[:-4:-1], rtol=2e-5)
    assert main(["transform", "m", "a.bed", "-o", "new.eigenvec", "--unshrink"]) == 0
    again = pd.read_csv("new.eigenvec", sep="\t").iloc[:, 2:]
    assert_allclose(again * fewdims.load("m").shrinkage, table.iloc[:, 2:], atol=1e-5)
    before = Path("a.fam").read_bytes()
    assert main(["fit", "a.bed", "--model", "a.fam"]) == 1
    assert_array_equal(Path("a.fam").read_bytes(), before)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.bim", None, "needs 'a.bim' beside it"),
        ("a.bed", b"chr1\t10\t20\n", "Intervals in BED format"),
        ("a.bed", b"\x6c\x1b\x01\xff", "it has 4 bytes, and they call for 53"),
        ("a.fam", b"one two\n", "damaged"),
    ],
)
def test_a_broken_fileset_is_refused(name, content, message):
    path = write("a", drawn(20, 10))
    Path(name).unlink() if content is None else Path(name).write_bytes(content)
    with pytest.raises(FewdimsError, match=message):
        fewdims.fit(path)


def test_a_vcf_names_the_command_that_converts_it():
    Path("calls.txt").write_text("##fileformat=VCFv4.2\n#CHROM\tPOS\n1\t5\n2\t7\n")
    with pytest.raises(FewdimsError, match=r"plink2 --vcf FILE .*--make-bed"):
        fewdims.fit("calls.txt")


@pytest.mark.parametrize("seed", range(3))
def test_unshrunk_scores_have_the_spread_of_the_training_rows(seed):
    rows = np.random.default_rng(seed).standard_normal((1200, 2000))
    rows[:, :3] *= np.sqrt([100, 30, 12])
    model, new = fewdims.fit(rows[:300], 3), rows[300:]
    assert model.transform(new)[:, 2].std() < 0.75 * model.deviations[2]
    assert_allclose(model.transform(new, unshrink=True).std(axis=0), model.deviations, rtol=0.15)
    assert fewdims.fit(rows[:, :20], 3).shrinkage.min() > 0.99
    with pytest.raises(FewdimsError, match="Keep fewer"):
        fewdims.fit(rows[:20]).transform(new, unshrink=True)


def test_hapmap3_has_the_eigenvalues_of_plink(shared):
    model = fewdims.fit(shared / "fields" / "hapmap3" / "hapmap3.bed", 4)
    assert_allclose(model.norms**2 / model.n_features, [26.1606, 23.3938, 6.91573, 6.04983], rtol=1e-5)


@pytest.mark.parametrize("kind", ["one name", "names in pairs", "unnamed", "listed twice"])
def test_repeated_names_do_not_mix_up_variants(kind):
    calls, rng = drawn(60, 200, gaps=0), np.random.default_rng(1)
    names = [{"one name": "snp", "unnamed": "."}.get(kind, f"rs{at // 2}") for at in range(200)]
    places = np.arange(1, 201)
    if kind == "listed twice":
        calls[:, 1::2], places = calls[:, ::2], places + places % 2

    def placed(stem, order, swapped, chromosome="1"):
        write(stem, np.where(swapped, 2 - calls, calls)[:, order])
        alleles = np.where(swapped, "G A", "A G")
        lines = (f"{chromosome} {names[at]} 0 {places[at]} {alleles[at]}\n" for at in order)
        Path(f"{stem}.bim").write_text("".join(lines).replace(" ", "\t"))
        return f"{stem}.bed"

    model = fewdims.fit(placed("a", range(200), np.zeros(200, bool)), 3)
    rows, swapped = standardized(calls), rng.random(200) < 0.5
    scores = model.transform(placed("b", rng.permutation(200), swapped, "chr1"))
    assert_allclose(scores, rows @ model.components.T, atol=1e-3)
    seen = np.arange(200) if kind == "listed twice" else np.arange(1, 200, 2)
    wanted = np.linalg.lstsq(model.components.T[seen], rows.T[seen])[0].T
    assert_allclose(model.transform(placed("c", range(1, 200, 2), swapped)), wanted, atol=1e-3)


def test_variants_with_neither_name_nor_place_are_not_matched_by_guess():
    calls = drawn(30, 50)
    for stem, width in (("a", 50), ("b", 40)):
        write(stem, calls[:, -width:])
        Path(f"{stem}.bim").write_text("1\t.\t0\t0\tA\tG\n" * width)
    model = fewdims.fit("a.bed", 2)
    assert_allclose(model.transform("a.bed"), standardized(calls) @ model.components.T, atol=1e-3)
    with pytest.raises(FewdimsError, match="50 of the model's 50 variants are absent"):
        model.transform("b.bed")


def test_files_projected_together_must_lack_the_same_variants():
    calls = drawn(40, 200)
    model = fewdims.fit(write("a", calls), 2)
    halves = [write("b", calls[:20, :100]), write("c", calls[20:, :100])]
    assert_allclose(model.transform(halves), np.vstack([model.transform(half) for half in halves]), atol=1e-3)
    for paths in (["a.bed", "b.bed"], ["b.bed", "a.bed"]):
        with pytest.raises(FewdimsError, match="one at a time"):
            model.transform(paths)


@pytest.mark.parametrize("start", ["fit", "partial_fit"])
def test_batches_keep_the_scale_of_genotypes(start):
    calls = drawn(90, 20, gaps=0)
    pca = getattr(fewdims.PCA(2), start)(write("a", calls[:50])).partial_fit(write("b", calls[50:]))
    sigma = np.linalg.svd(standardized(calls), compute_uv=False)
    assert_allclose(pca.singular_values_, sigma[:2], rtol=1e-5)
    assert pca.fit(calls).scale_ is None

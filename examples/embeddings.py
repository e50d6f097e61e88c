"""Reduce embeddings in a scikit-learn pipeline, then reuse the saved model without scikit-learn."""

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import make_pipeline

import fewdims

# Made-up embeddings of 4,000 texts on 6 topics: 384 numbers each, of which 20 directions matter.
generator = np.random.default_rng(0)
topics = generator.integers(6, size=4000)
meaning = 0.8 * generator.normal(size=(6, 20))[topics] + generator.normal(size=(4000, 20))
embeddings = np.float32(meaning @ generator.normal(size=(20, 384)) + generator.normal(0, 4, (4000, 384)))
train, test, train_topics, test_topics = train_test_split(embeddings, topics, random_state=0)

pipeline = make_pipeline(fewdims.PCA(whiten=True), LogisticRegression())
search = GridSearchCV(pipeline, {"pca__n_components": [2, 20, 200]}, cv=3).fit(train, train_topics)
reducer = search.best_estimator_["pca"]
print(f"{reducer.n_components_} components: {search.score(test, test_topics):.0%} of new texts are right")

# Elsewhere, later. The command does the same: fewdims transform embeddings.fewdims new.npy -o reduced.npy
reducer.model_.save("embeddings.fewdims")
reduced = fewdims.load("embeddings.fewdims").transform(test)
print(
    f"{reduced.dtype} {reduced.shape}, as in the pipeline: {np.array_equal(reduced, reducer.transform(test))}"
)

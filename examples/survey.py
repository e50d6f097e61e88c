"""Explore a survey with gaps: what do its questions measure, and who differs?"""

import numpy as np
import pandas as pd

import fewdims

# 600 made-up people answer four questions on each of three themes, from 1 to 5, and skip one in twelve.
generator = np.random.default_rng(1)
team = generator.choice(["office", "remote", "workshop"], 600)
years = generator.integers(0, 30, 600)
feelings = {
    "pay": generator.normal(size=600) + (years - 15) / 15,
    "colleagues": generator.normal(size=600) - 0.9 * (team == "remote"),
    "workload": generator.normal(size=600) + 0.7 * (team == "workshop"),
}
answers = pd.DataFrame(
    {
        f"{theme}_{question}": np.clip(np.round(3 + 0.8 * feeling + generator.normal(0, 0.7, 600)), 1, 5)
        for theme, feeling in feelings.items()
        for question in range(1, 5)
    }
)
answers = answers.mask(generator.random(answers.shape) < 1 / 12)
answers.assign(team=team, years=years).to_csv("survey.csv", index=False)

# The gaps are estimated in the fit. Team and years take no part in it, and are related to the result.
analysis = fewdims.analyze("survey.csv", scale=True, rotation="varimax", supplementary=["team", "years"])
print(analysis)
print(f"\nKMO: {analysis.adequacy.kmo:.2f}\n\n{analysis.loadings.round(2)}")
analysis.scores.to_csv("survey_scores.csv", index=False)
analysis.to_html("survey.html", color="team")
print("\nWrote survey.csv, survey_scores.csv and survey.html.")

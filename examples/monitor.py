"""Monitor a process: learn how its sensors move together, then find when and where that breaks."""

import numpy as np
import pandas as pd

import fewdims

generator = np.random.default_rng(1)
# How the 16 sensors of a made-up plant respond to the 3 things that vary in it.
response = generator.uniform(1, 2, (3, 16)) * generator.choice([-1, 1], (3, 16))


def readings(start, minutes):
    values = generator.normal(size=(minutes, 3)) @ response + generator.normal(0, 0.2, (minutes, 16))
    times = pd.date_range(start, periods=minutes, freq="min")
    return pd.DataFrame(values + 50, times, [f"sensor_{number}" for number in range(1, 17)])


analysis = fewdims.analyze(readings("2025-03-03", 2000), scale=True)
print(analysis.model.choice)

# From 10:00, sensor 7 reads too high: by less than its usual swing, so that no alarm of its own would ring.
today = readings("2025-03-10 08:00", 240)
today.loc["2025-03-10 10:00":, "sensor_7"] += 0.6 * today["sensor_7"].std()

checked = analysis.outliers(today, confidence=0.99, consecutive=3)  # one flag may be chance; three are not
alarms = checked[checked["alarm"]]
print(f"First alarm at {alarms.index[0]:%H:%M}, mostly through {alarms['drivers'].mode()[0]}.")

# The limits travel with the model: fewdims transform plant.fewdims today.csv --outliers -o checked.csv
analysis.monitored_model().save("plant.fewdims")
today.to_csv("today.csv", index_label="time")
print("Wrote plant.fewdims and today.csv.")

"""Crop parameters from FAO Irrigation and Drainage Paper 56 (Allen et al., 1998)."""

from typing import Literal, NamedTuple

INITIAL_ROOT_DEPTH_CM = 20.0  # of an annual crop


class Crop(NamedTuple):
    """A crop without ground cover. `day` arguments count from planting or leaf emergence.

    Attributes:
        stage_days: The initial, development, mid-season and late stage lengths (table 11).
        coefficients: The initial, mid-season and end-of-season crop coefficients (table 12).
        root_depth_cm: The lower end of table 22's range, which is meant for irrigation scheduling.
        depletion_fraction: The fraction of the available water that it uses without stress.
        basal_coefficients: Those of transpiration alone (table 17). Annual crops use these, as
            evaporation from their bare soil depends greatly on how often it is wetted.
    """

    habit: Literal["annual", "perennial", "evergreen"]
    stage_days: tuple[int, int, int, int]
    coefficients: tuple[float, float, float]
    root_depth_cm: float
    depletion_fraction: float
    basal_coefficients: tuple[float, float, float] | None = None

    def is_growing(self, day: int) -> bool:
        """Return whether the crop needs irrigation on this day of its year."""
        return self.habit == "evergreen" or day < sum(self.stage_days)

    def get_coefficient(self, day: int) -> float:
        """Return the basal or else the single coefficient (equation 66); off season, the first."""
        initial_days, development_days, middle_days, late_days = self.stage_days
        initial, middle, end = self.basal_coefficients or self.coefficients
        if (late_day := day - initial_days - development_days - middle_days) < 0:
            return initial + (middle - initial) * max(
                min((day - initial_days) / development_days, 1), 0
            )
        return middle + (end - middle) * late_day / late_days if late_day <= late_days else initial

    def get_root_depth_cm(self, day: int, max_depth_cm: float) -> float:
        """Return the root depth. An annual crop's grows linearly during its development stage."""
        if self.habit != "annual":
            return max_depth_cm
        initial_depth_cm = min(INITIAL_ROOT_DEPTH_CM, max_depth_cm)
        growth = max(min((day - self.stage_days[0]) / self.stage_days[1], 1), 0)
        return initial_depth_cm + (max_depth_cm - initial_depth_cm) * growth


# Table 11 has one row for all deciduous orchards, which berries and kiwi use too. Avocado and turf
# use citrus's year. Alfalfa and pasture grow until the first frost, for which 210 days are assumed.
CROPS = {
    "alfalfa": Crop("perennial", (10, 30, 150, 20), (0.4, 0.95, 0.9), 100, 0.55),
    "almond": Crop("perennial", (30, 50, 130, 30), (0.4, 0.9, 0.65), 100, 0.4),
    "apple": Crop("perennial", (20, 70, 90, 30), (0.45, 0.95, 0.7), 100, 0.5),
    "apricot": Crop("perennial", (20, 70, 90, 30), (0.45, 0.9, 0.65), 100, 0.5),
    "avocado": Crop("evergreen", (60, 90, 120, 95), (0.6, 0.85, 0.75), 50, 0.7),
    "bean": Crop("annual", (20, 30, 30, 10), (0.5, 1.05, 0.9), 50, 0.45, (0.15, 1.0, 0.8)),
    "berry": Crop("perennial", (20, 70, 90, 30), (0.3, 1.05, 0.5), 60, 0.5),
    "broccoli": Crop("annual", (35, 45, 40, 15), (0.7, 1.05, 0.95), 40, 0.45, (0.15, 0.95, 0.85)),
    "cabbage": Crop("annual", (40, 60, 50, 15), (0.7, 1.05, 0.95), 50, 0.45, (0.15, 0.95, 0.85)),
    "carrot": Crop("annual", (30, 40, 60, 20), (0.7, 1.05, 0.95), 50, 0.35, (0.15, 0.95, 0.85)),
    "cherry": Crop("perennial", (20, 70, 90, 30), (0.45, 0.95, 0.7), 100, 0.5),
    "citrus": Crop("evergreen", (60, 90, 120, 95), (0.7, 0.65, 0.7), 120, 0.5),
    "cotton": Crop("annual", (30, 50, 55, 45), (0.35, 1.17, 0.6), 100, 0.65, (0.15, 1.12, 0.45)),
    "cucumber": Crop("annual", (20, 30, 40, 15), (0.6, 1.0, 0.75), 70, 0.5, (0.15, 0.95, 0.7)),
    "hop": Crop("perennial", (25, 40, 80, 10), (0.3, 1.05, 0.85), 100, 0.5),
    "kiwi": Crop("perennial", (20, 70, 90, 30), (0.4, 1.05, 1.05), 70, 0.35),
    "lettuce": Crop("annual", (20, 30, 15, 10), (0.7, 1.0, 0.95), 30, 0.3, (0.15, 0.9, 0.9)),
    "maize": Crop("annual", (30, 40, 50, 30), (0.3, 1.2, 0.35), 100, 0.55, (0.15, 1.15, 0.15)),
    "melon": Crop("annual", (25, 35, 40, 20), (0.5, 1.05, 0.75), 80, 0.4, (0.15, 1.0, 0.7)),
    "olive": Crop("evergreen", (30, 90, 60, 90), (0.65, 0.7, 0.7), 120, 0.65),
    "onion": Crop("annual", (15, 25, 70, 40), (0.7, 1.05, 0.75), 30, 0.3, (0.15, 0.95, 0.65)),
    "pasture": Crop("perennial", (10, 20, 160, 20), (0.4, 0.9, 0.85), 50, 0.6),
    "peach": Crop("perennial", (20, 70, 90, 30), (0.45, 0.9, 0.65), 100, 0.5),
    "pear": Crop("perennial", (20, 70, 90, 30), (0.45, 0.95, 0.7), 100, 0.5),
    "pepper": Crop("annual", (30, 35, 40, 20), (0.6, 1.05, 0.9), 50, 0.3, (0.15, 1.0, 0.8)),
    "pistachio": Crop("perennial", (20, 60, 30, 40), (0.4, 1.1, 0.45), 100, 0.4),
    "plum": Crop("perennial", (20, 70, 90, 30), (0.45, 0.9, 0.65), 100, 0.5),
    "potato": Crop("annual", (30, 35, 50, 30), (0.5, 1.15, 0.75), 40, 0.35, (0.15, 1.1, 0.65)),
    "pumpkin": Crop("annual", (25, 35, 35, 25), (0.5, 1.0, 0.8), 100, 0.35, (0.15, 0.95, 0.7)),
    "soybean": Crop("annual", (20, 35, 60, 25), (0.5, 1.15, 0.5), 60, 0.5, (0.15, 1.1, 0.3)),
    "sugar beet": Crop("annual", (50, 40, 50, 40), (0.35, 1.2, 0.7), 70, 0.55, (0.15, 1.15, 0.5)),
    "sunflower": Crop("annual", (25, 35, 45, 25), (0.35, 1.1, 0.35), 80, 0.45, (0.15, 1.1, 0.25)),
    "sweet corn": Crop("annual", (30, 30, 30, 10), (0.3, 1.15, 1.05), 80, 0.5, (0.15, 1.1, 1.0)),
    "table grape": Crop("perennial", (20, 50, 75, 60), (0.3, 0.85, 0.45), 100, 0.35),
    "tomato": Crop("annual", (30, 40, 45, 30), (0.6, 1.15, 0.8), 70, 0.4, (0.15, 1.1, 0.7)),
    "turf": Crop("evergreen", (60, 90, 120, 95), (0.9, 0.95, 0.95), 50, 0.4),
    "walnut": Crop("perennial", (20, 10, 130, 30), (0.5, 1.1, 0.65), 170, 0.5),
    "warm-season turf": Crop("evergreen", (60, 90, 120, 95), (0.8, 0.85, 0.85), 50, 0.5),
    "watermelon": Crop("annual", (20, 30, 30, 30), (0.4, 1.0, 0.75), 80, 0.4, (0.15, 0.95, 0.7)),
    "wheat": Crop("annual", (20, 25, 60, 30), (0.3, 1.15, 0.25), 100, 0.55, (0.15, 1.1, 0.15)),
    "wine grape": Crop("perennial", (30, 60, 40, 80), (0.3, 0.7, 0.45), 100, 0.45),
    "zucchini": Crop("annual", (20, 30, 25, 15), (0.5, 0.95, 0.75), 60, 0.5, (0.15, 0.9, 0.7)),
}

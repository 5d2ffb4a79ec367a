"""The 1,797 handwritten digits that scikit-learn ships, so that a first run needs no download."""

from sklearn.datasets import load_digits

from cnnlab.data.images import ImageSet, Splits
from cnnlab.data.module import ImageData
from cnnlab.data.split import deal
from cnnlab.errors import UserError


class Digits(ImageData):
    folder_name = "digits"

    def read(self) -> Splits:
        if self.path is not None:
            raise UserError("The digits take no data.path. For your own photos, add data=photos.")
        digits = load_digits()
        pixels = (digits.images * 255 / 16).round().astype("uint8")
        images = ImageSet.numbered(pixels, digits.target, "digits")
        # The test set is fixed, as a published one is, so that no checkpoint has trained on it.
        is_test = deal(images.labels, [0.2], seed=0) == 0
        return self.hold_out(list("0123456789"), images[~is_test], images[is_test])

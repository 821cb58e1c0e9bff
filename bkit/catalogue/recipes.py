"""The 107 predictors of the final blend: name, published size and Quiz RMSE, recipe, note.

f counts factors, h hidden units and k neighbours.
"""

from typing import NamedTuple

from bkit.core.model import Model
from bkit.ensembles.blend import blend
from bkit.ensembles.imputed import Imputed
from bkit.models.additive.presets import asymmetric_svd, baseline, integrated, svdpp, svdpp1, svdpp3
from bkit.models.additive.terms import Factors, FixedBiases, GlobalNgbr, ItemBias, UserBias
from bkit.models.global_effects import GlobalEffects
from bkit.models.knn.corrections import SameDay, SimilarRecent
from bkit.models.knn.joint import JointKNN
from bkit.models.knn.weighted import KNN
from bkit.models.least_squares.adaptive import Adaptive
from bkit.models.least_squares.als import NNMF, IncFctr, LassoNNMF, SimuFctr
from bkit.models.least_squares.gaussian import GaussFctr
from bkit.models.least_squares.regression import BinarySVD, Regression
from bkit.models.nsvd import NSVD2, Sigmoid1, Sigmoid2
from bkit.models.rbm import RBM, GaussianRBM
from bkit.models.similarity.measures import Similarity


class Recipe(NamedTuple):
    name: str
    size: str
    published: float
    model: Model
    note: str = ""
    k: int | None = None  # a smaller neighbourhood for GlobalNgbr, which suits small data


# What the report leaves open about one recipe. What follows from its parts is in readings.py.
NO_F = "The report gives no f; 40 is taken."
NO_K = "The report gives no k; 30 is taken, or 200 for a global neighbourhood."
JOINT = "Stand-in: CorrSim replaces the joint weights that served as similarities."
STAGE = "Stand-in: the neighbourhood fits the RBM's residuals; joint training is not described."

GE, GE6, GE2 = GlobalEffects(), GlobalEffects(6), GlobalEffects(2)
MSE6, MSE10, MSE12 = (Similarity("mse", power=power) for power in (6, 10, 12))
PEARSON, CORR, EDIT = map(Similarity, ("pearson", "corr", "edit"))
SUPP, NAIVE = map(Similarity, ("support", "naive support"))


def rbm(hidden: int, decay: float | None = None) -> Model:
    return baseline().then(RBM(hidden, decay=decay))


def simu(factors: int) -> Model:
    return GE.then(SimuFctr(factors))


def nsvd1(factors: int) -> Model:
    return baseline() + Factors(factors, own=False, implicit=True)


def regression(vectors: str, factors: int) -> Model:
    return GE.then(Regression(vectors, factors))


def knn(k: int) -> Model:
    """The report's "kNN" on what a factor model or an RBM left, where SuppSim chooses best."""
    return JointKNN(k, SUPP)


def user_knn() -> Model:
    return JointKNN(100, Similarity("factors"), by="user")


def fctr_knn(k: int, source: Model) -> Model:
    """Ten factors cannot settle k weights without a ridge."""
    return JointKNN(k, weights="factors", source=source, ridge=2)


def bins(*members: Model) -> Model:
    return blend(members, "bins")


# Parts that several recipes share. Numbers in names are those of the 2007 report.
B1, B3 = (UserBias(drift=True, daily=daily) + ItemBias(bins=30) for daily in (False, True))
FIXED_SVDPP = FixedBiases() + Factors(60, implicit=True)
ADAPTIVE_NNMF = NNMF(60).then(Adaptive(MSE6))
OLD_40, OLD_45 = rbm(100).then(knn(50)), simu(40).then(Adaptive(MSE6))
OLD_73, OLD_83 = GE.then(JointKNN(50, PEARSON)), GE.then(JointKNN(50, weights="slow"))
TEACHER = blend([svdpp(50), OLD_45, OLD_73])

# fmt: off
NEWER: dict[str, list[Recipe]] = {
    "2.1": [
        Recipe("SVD++, fixed biases", "f=60", .8966, FIXED_SVDPP),
        Recipe("SVD++(3)", "f=2000", .8795, svdpp3(2000)),
        Recipe("kNN on SVD++(1)", "k=30, f=100", .8842, svdpp1(100).then(knn(30))),
        Recipe("RBM-weighted kNN on SVD++(1)", "k=30, f=100", .8822,
               svdpp1(100).then(JointKNN(30, SUPP, source=rbm(100)))),
    ],
    "2.2": [
        Recipe("GlobalNgbr", "k=all", .9002, baseline() + GlobalNgbr()),
        Recipe("GlobalNgbr on SVD++", "k=all, f=60", .8906, FIXED_SVDPP.then(GlobalNgbr()), k=300),
        Recipe("GlobalNgbr on effects", "k=2000", .9067, GE.then(GlobalNgbr(2000)), k=400),
        Recipe("GlobalNgbr + b_u(3) on RBM", "k=35, h=100", .8893,
               rbm(100).then(UserBias(drift=True, daily=True) + GlobalNgbr(35))),
        Recipe("GlobalNgbr with decay", "k=all", .8914, B3 + GlobalNgbr(decay=True), k=300),
        Recipe("Sigmoid GlobalNgbr, wide", "k=all", .9200,
               GE.then(GlobalNgbr(sigmoid=True)), k=400),
        Recipe("Sigmoid GlobalNgbr", "k=200", .9230, GE.then(GlobalNgbr(200, sigmoid=True))),
        Recipe("Sigmoid GlobalNgbr on RBM", "h=200", .8931,
               rbm(200).then(GlobalNgbr(200, sigmoid=True)), NO_K),
    ],
    "2.3": [
        Recipe("Integrated, b_u(1)", "f=750, k=300", .8827, svdpp1(750) + GlobalNgbr(300)),
        Recipe("Integrated, b_u(3)", "f=1500, k=300", .8784, integrated(1500)),
        Recipe("Asymmetric-SVD + GlobalNgbr", "f=60, k=300", .8959,
               asymmetric_svd(60) + GlobalNgbr(300)),
        Recipe("Gaussian RBM + GlobalNgbr", "h=256, k=300", .8943,
               GE6.then(GaussianRBM(256)).then(GlobalNgbr(300)), STAGE),
    ],
    "2.3.1": [
        Recipe("15 bins, same day", "k=50, h=100, f=200", .8788,
               bins(OLD_40, svdpp1(200)).then(SameDay())),
        Recipe("Slow-kNN, similar recent", "k=50", .9037, OLD_83.then(SimilarRecent())),
        Recipe("kNN on NSVD2, similar recent", "k=30, f=200", .8924,
               NSVD2(200).then(knn(30)).then(SimilarRecent())),
        Recipe("GlobalNgbr, similar recent", "k=all", .8935,
               (B1 + GlobalNgbr()).then(SimilarRecent()), k=300),
    ],
    "2.3.2": [
        Recipe("Personal blend", "f=60, h=100", .8871,
               blend([ADAPTIVE_NNMF, rbm(100)], "personal")),
        Recipe("Support blend", "f=60 and 200, h=100, k=50", .8771,
               blend([simu(60), rbm(100), OLD_40, svdpp1(200)], "support")),
        Recipe("Support blend without Probe", "f=50 to 100, h=100, k=300 and 500", .8855,
               blend([svdpp3(50), NNMF(60), svdpp(100) + GlobalNgbr(300), rbm(100),
                      baseline() + GlobalNgbr(500)], "support", refit=False)),
    ],
}
N53, N54, N55 = GE6.then(JointKNN(50, PEARSON)), JointKNN(25), NNMF(60).then(knn(60))
N59, N62 = NNMF(60).then(user_knn()), GE.then(KNN(30, CORR))
OLDER: dict[str, list[Recipe]] = {
    "asymmetric": [
        Recipe("#1 SIGMOID2", "f=40", .9286, GE.then(Sigmoid2(40))),
        Recipe("#2 NSVD2", "f=40", .9383, NSVD2(40)),
        Recipe("#3 NSVD1", "f=200", .9236, nsvd1(200)),
        Recipe("#4 NSVD1", "f=150", .9259, nsvd1(150)),
        Recipe("#5 NSVD1", "f=40", .9260, nsvd1(40)),
        Recipe("#6 SIGMOID1", "f=100", .9225, GE.then(Sigmoid1(100))),
    ],
    "regression": [
        Recipe("#7 BIN-SVD3", "f=40", .9223, regression("BIN-SVD3", 40)),
        Recipe("#8 PCA", "f=50", .9212, regression("PCA", 50)),
        Recipe("#9 PCA", "f=40", .9241, regression("PCA", 40)),
        Recipe("#10 BIN-SVD-USER", "f=256", .9335, regression("BIN-SVD-USER", 256)),
        Recipe("#11 BIN-SVD3-USER", "f=65", .9290, regression("BIN-SVD3-USER", 65)),
        Recipe("#12 BIN-SVD-USER", "f=196", .9437, regression("BIN-SVD-USER", 196)),
        Recipe("#13 BIN-SVD-USER, double centring", "f=100", .9610,
               GE2.then(Regression("BIN-SVD-USER", 100))),
        Recipe("#14 BIN-SVD3-USER", "f=40", .9414, regression("BIN-SVD3-USER", 40)),
        Recipe("#15 Corr-kNN on BIN-SVD-USER", "k=20, f=60", .9067,
               regression("BIN-SVD-USER", 60).then(KNN(20, CORR))),
        Recipe("#16 kNN on BIN-SVD-USER", "k=50, f=100", .9030,
               regression("BIN-SVD-USER", 100).then(knn(50))),
        Recipe("#17 PCA-USER", "f=40", .9269, regression("PCA-USER", 40)),
        Recipe("#18 STRESS", "f=40", .9302, regression("STRESS", 40)),
    ],
    "RBM": [
        Recipe("#19 Gaussian RBM", "h=800", .9052, GE6.then(GaussianRBM(800))),
        Recipe("#20 Gaussian RBM", "h=400", .9044, GE6.then(GaussianRBM(400))),
        Recipe("#21 Gaussian RBM", "h=256", .9056, GE6.then(GaussianRBM(256))),
        Recipe("#22 Gaussian RBM, raw", "h=100", .9429, GaussianRBM(100)),
        Recipe("#23 Gaussian RBM, all effects", "h=100", .9074, GE.then(GaussianRBM(100))),
        Recipe("#24 Gaussian RBM, unconditional", "h=256", .9267,
               GE.then(GaussianRBM(256, conditional=False))),
        Recipe("#25 RBM", "h=256", .9029, rbm(256)),
        Recipe("#26 RBM", "h=200", .9029, rbm(200)),
        Recipe("#27 RBM", "h=100", .9087, rbm(100)),
        Recipe("#28 RBM, decaying rate", "h=100", .9093, rbm(100, decay=0.9)),
        Recipe("#29 Factors on RBM", "h=100", .8960, rbm(100).then(SimuFctr(40)), NO_F),
        Recipe("#30 kNN on RBM", "k=50, h=200", .8905, rbm(200).then(knn(50))),
        Recipe("#31 kNN on RBM", "k=40, h=150", .8904, rbm(150).then(knn(40))),
    ],
    "factorisation": [
        Recipe("#32 IncFctr, MseSim", "f=80", .8992, IncFctr(80).then(Adaptive(MSE6))),
        Recipe("#33 Corr-kNN on SimuFctr", "f=40", .9070, simu(40).then(KNN(30, CORR)), NO_K),
        Recipe("#34 SimuFctr, MSE^-12", "f=40", .9050, simu(40).then(Adaptive(MSE12))),
        Recipe("#35 Corr-kNN on NNMF", "f=60", .9026, NNMF(60).then(KNN(30, CORR)), NO_K),
        Recipe("#36 NNMF, MseSim", "f=90", .8963, NNMF(90).then(Adaptive(MSE6))),
        Recipe("#37 NNMF, naive Supp", "f=90", .8986, NNMF(90).then(Adaptive(NAIVE))),
        Recipe("#38 NNMF, MSE^-12", "f=90", .9807, NNMF(90).then(Adaptive(MSE12))),
        Recipe("#39 NNMF, SuppSim", "f=90", .8970, NNMF(90).then(Adaptive(SUPP))),
        Recipe("#40 NNMF, MseSim by Lasso", "f=128", 1.1561,
               NNMF(128).then(Adaptive(MSE6, lasso=0.3))),
        Recipe("#41 NNMF", "f=128", .9039, NNMF(128)),
        Recipe("#42 NNMF, MseSim", "f=128", .8955, NNMF(128).then(Adaptive(MSE6))),
        Recipe("#43 NNMF", "f=60", .9072, NNMF(60)),
        Recipe("#44 NNMF, EditSim", "f=40", .9018, NNMF(40).then(Adaptive(EDIT))),
        Recipe("#45 LassoNNMF", "f=30", .9426, LassoNNMF(30)),
        Recipe("#46 LassoNNMF, SuppSim", "f=30", .9327, LassoNNMF(30).then(Adaptive(SUPP))),
        Recipe("#47 GaussFctr, both sides", "f=60", .8998, simu(60).then(GaussFctr(item_epochs=1))),
        Recipe("#48 GaussFctr from NNMF", "f=90", .9070, NNMF(90).then(GaussFctr())),
        Recipe("#49 GaussFctr from SimuFctr", "f=40", .9098, simu(40).then(GaussFctr())),
    ],
    "neighbourhood": [
        Recipe("#50 Fctr-kNN", "k=50, f=10", .9309, GE.then(fctr_knn(50, BinarySVD(10)))),
        Recipe("#51 Slow-kNN on SimuFctr", "k=75, f=50", .9037,
               simu(50).then(JointKNN(75, weights="slow"))),
        Recipe("#52 kNN on NNMF", "k=30, f=180", .8953, NNMF(180).then(knn(30))),
        Recipe("#53 kNN on six effects", "k=50", .9105, N53),
        Recipe("#54 kNN, raw", "k=25", .9496, N54),
        Recipe("#55 kNN on NNMF", "k=60, f=60", .8979, N55),
        Recipe("#56 Bin-kNN", "k=50", .9215, GE.then(JointKNN(50, CORR, weights="binary"))),
        Recipe("#57 Fctr-kNN on NNMF", "k=25, f=60", .9097, NNMF(60).then(fctr_knn(25, NNMF(10)))),
        Recipe("#58 Fctr-kNN, raw", "k=50, f=10", .9290, fctr_knn(50, BinarySVD(10))),
        Recipe("#59 User-kNN on NNMF", "k=100, f=60", .9097, N59),
        Recipe("#60 User-kNN on SimuFctr", "k=100, f=50", .9112, simu(50).then(user_knn())),
        Recipe("#61 User-MSE-kNN", "k=30", .9248, GE.then(KNN(30, MSE10, by="user"))),
        Recipe("#62 Corr-kNN", "", .9170, N62, NO_K),
        Recipe("#63 Corr-kNN on IncFctr", "f=80", .9079, IncFctr(80).then(KNN(30, CORR)), NO_K),
        Recipe("#64 MSE-kNN", "", .9237, GE.then(KNN(30, MSE10)), NO_K),
        Recipe("#65 Supp-kNN on SimuFctr", "f=50", .9085, simu(50).then(KNN(30, SUPP)), NO_K),
        Recipe("#66 Supp-kNN on IncFctr", "f=80", .9110, IncFctr(80).then(KNN(30, SUPP)), NO_K),
        Recipe("#67 Supp-kNN, naive", "", .9440, GE.then(KNN(30, NAIVE)), NO_K),
        Recipe("#68 Supp-kNN", "", .9335, GE.then(KNN(30, SUPP)), NO_K),
    ],
    "combination": [
        Recipe("#69 RBM with adaptive NNMF", "h=40, f=60", .8876, bins(rbm(40), ADAPTIVE_NNMF)),
        Recipe("#70 User-kNN with kNN, on NNMF", "as #59, #55", .8977, bins(N59, N55)),
        Recipe("#71 Adaptive SimuFctr with kNN", "f=40, k=50", .8906, bins(OLD_45, OLD_73)),
        Recipe("#72 Corr-kNN with raw User-kNN", "", .9078, bins(N62, user_knn())),
        Recipe("#73 Adaptive SimuFctr with small NNMF", "f=40 and 20", .8967,
               bins(OLD_45, NNMF(20).then(Adaptive(CORR))), JOINT),
        Recipe("#74 Adaptive SimuFctr with NNMF", "f=40 and 60", .8957,
               bins(OLD_45, ADAPTIVE_NNMF)),
        Recipe("#75 kNN with User-kNN", "k=50", .9017, bins(N53, GE6.then(user_knn()))),
        Recipe("#76 Adaptive SimuFctr with raw kNN", "f=40, k=25", .8937, bins(OLD_45, N54)),
        Recipe("#77 Adaptive SimuFctr with kNN on SimuFctr", "f=40 and 50, k=30", .8904,
               bins(OLD_45, simu(50).then(knn(30)))),
    ],
    "imputation": [
        Recipe("#78 Imputed MSE-kNN on SimuFctr", "f=20", .8952,
               Imputed(simu(20).then(KNN(30, MSE10)), TEACHER), NO_K),
        Recipe("#79 Imputed SimuFctr", "f=50", .9057, Imputed(simu(50), TEACHER)),
        Recipe("#80 Imputed SimuFctr, no Probe", "f=20", .9056,
               Imputed(simu(20), TEACHER, probe=False)),
        Recipe("#81 Imputed IncFctr, no Probe", "f=40", .9093,
               Imputed(IncFctr(40).then(Adaptive(SUPP)), TEACHER, probe=False)),
        Recipe("#82 Imputed MSE-kNN on IncFctr", "f=40", .9005,
               Imputed(IncFctr(40).then(KNN(30, MSE10)), TEACHER), NO_K),
        Recipe("#83 Imputed kNN", "k=50", .9082, Imputed(OLD_73, TEACHER)),
    ],
    "special": [
        Recipe("#84 Binary matrix", "f=40", 1.1263, blend([BinarySVD(40)], refit=False, penalty=0)),
    ],
}
# fmt: on

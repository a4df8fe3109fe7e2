"""The names that users choose among. Light to import, since `--help` lists them."""

# name: (module of gmia_dist.frontends, its Extractor, its Method)
PRESETS = {
    "speech": ("speech", "SpeechFeatures", "Speech"),
    "speech-paper": ("speech_paper", "PaperSpectra", "PaperSpeech"),
    "faces": ("faces", "FaceFeatures", "Faces"),
    "faces-paper": ("faces_paper", "PaperImages", "PaperFaces"),
    "vectors": ("vectors", "VectorRows", "Vectors"),
}
DEFAULT_PRESETS = {"audio": "speech", "image": "faces", "vectors": "vectors"}
PROTOCOLS = ("folds", "alternate", "leave-one-out", "none")

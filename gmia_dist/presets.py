"""The names that users choose among. Light to import, since `--help` lists them."""

# name: its Extractor and its Method, within gmia_dist.frontends
PRESETS = {
    "speech": ("speech:SpeechFeatures", "speech:Speech"),
    "speech-paper": ("speech_paper:PaperSpectra", "speech_paper:PaperSpeech"),
    "faces": ("face.extractor:FaceExtractor", "faces:Faces"),
    "faces-paper": ("face.extractor:FaceExtractor", "faces_paper:PaperFaces"),
    "vectors": ("vectors:VectorRows", "vectors:Vectors"),
}
DEFAULT_PRESETS = {"audio": "speech", "image": "faces", "vectors": "vectors"}
PROTOCOLS = ("folds", "alternate", "leave-one-out", "none")

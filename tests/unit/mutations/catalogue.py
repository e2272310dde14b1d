"""An image source in memory, for tests that need many images or exact digests."""

import hashlib

from webhook._facts.queries import answered
from webhook._model.image_facts import Build, Content, ContentQuery, Image, Platform
from webhook._model.image_names import parse_image_name

HOST = "127.0.0.1:5000"
NAME = f"{HOST}/app:1"


class Catalogue:
    def __init__(self):
        self.answers = {}  # By normalised name. What is not here is a 404.
        self.contents = {}  # By a build's digest.

    def push(self, name, *platforms, os_version="", user="", lost=(), index=True):
        """Returns the name with its digest. `lost` lists the platforms whose layer is gone."""
        builds = []
        for platform in platforms or ("linux/amd64", "linux/arm64"):
            build = Build(_digest(len(self.contents)), Platform(*platform.split("/"), os_version=os_version))
            self.contents[build.digest] = Content(user, (_digest("layer"),) if platform in lost else ())
            builds.append(build)
        image = Image(_digest(builds) if index else builds[0].digest, tuple(builds))
        self.set(name, image)
        self.set(f"{name}@{image.digest}", image)
        return f"{name}@{image.digest}"

    def set(self, name, answer):
        self.answers[str(parse_image_name(name))] = answer

    def recall(self, query):
        if isinstance(query, ContentQuery):
            return (self.contents[query.build.digest],)
        return (self.answers.get(str(query.name)),)

    def ask(self, query, deadline):
        return answered(self.recall(query)[0])


def _digest(content):
    return "sha256:" + hashlib.sha256(str(content).encode()).hexdigest()

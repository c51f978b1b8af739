# mypy: disable-error-code="import-not-found"
"""Families that were first exported after the tuning. Replace any that later guides it."""

import transformers as T
from torchvision import models

from benchmarks.wide.export.case import (
    ANY_IMAGE,
    ANY_LENGTH,
    Case,
    from_timm,
    output_of,
    spread,
    text_encoder,
)
from benchmarks.wide.inputs import floats, image, tokens

_ALBERT = T.AlbertConfig(
    vocab_size=8000,
    hidden_size=768,
    num_attention_heads=12,
    intermediate_size=3072,
    num_hidden_layers=4,
)
_SEW = T.SEWConfig(
    hidden_size=512, num_hidden_layers=6, num_attention_heads=8, intermediate_size=2048
)

CASES = {
    "dla34": Case(from_timm("dla34"), image(224)),
    "rexnet": Case(from_timm("rexnet_100"), image(224), dynamo=True),
    "xception41": Case(from_timm("xception41"), image(224)),
    "cait-xxs24": Case(from_timm("cait_xxs24_224"), image(224)),
    "coat-lite-tiny": Case(from_timm("coat_lite_tiny"), image(224)),
    "focalnet-tiny": Case(from_timm("focalnet_tiny_srf"), image(224), dynamo=True),
    "vovnet19": Case(from_timm("ese_vovnet19b_dw"), image(224)),
    "googlenet": Case(lambda: models.googlenet(aux_logits=False, init_weights=True), image(224)),
    "albert": Case(
        lambda: text_encoder(T.AlbertModel(_ALBERT)), tokens(1, 128), tokens(2, 37), ANY_LENGTH
    ),
    "convbert": Case(
        lambda: text_encoder(
            T.ConvBertModel(
                T.ConvBertConfig(
                    vocab_size=8000,
                    hidden_size=256,
                    embedding_size=128,
                    num_attention_heads=4,
                    intermediate_size=1024,
                )
            )
        ),
        tokens(1, 128),
    ),
    "sew": Case(lambda: output_of(T.SEWModel(_SEW)), floats(1, 32000)),
    "glpn": Case(
        lambda: output_of(spread(T.GLPNForDepthEstimation(T.GLPNConfig())), "predicted_depth"),
        image(256, 320),
        image(128, 192, batch=2),
        ANY_IMAGE,
    ),
}

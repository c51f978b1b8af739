# mypy: disable-error-code="import-not-found,misc"
"""Further families, which also guided the tuning."""

import transformers as T
from torch import nn
from torchvision import models

from benchmarks.wide.export.case import (
    ANY_LENGTH,
    Call,
    Case,
    from_timm,
    output_of,
    spread,
    text_encoder,
)
from benchmarks.wide.inputs import floats, image, tokens


def _timm(name: str, side: int = 224, *, dynamo: bool = False) -> Case:
    return Case(from_timm(name), image(side), dynamo=dynamo)


def _text(kind: type, config: T.PretrainedConfig, *, dynamo: bool = False) -> Case:
    return Case(
        lambda: text_encoder(kind(config)), tokens(1, 192), tokens(2, 37), ANY_LENGTH, dynamo
    )


def _raft() -> nn.Module:
    net = models.optical_flow.raft_small()
    return Call(net, lambda m, x: m(x, x.flip(3), num_flow_updates=4)[-1])


def _swin2sr() -> nn.Module:
    config = T.Swin2SRConfig(
        embed_dim=60, depths=[4, 4], num_heads=[6, 6], upsampler="pixelshuffledirect"
    )
    return output_of(T.Swin2SRForImageSuperResolution(config), "reconstruction")


def _depth_anything() -> nn.Module:
    return output_of(
        spread(T.DepthAnythingForDepthEstimation(T.DepthAnythingConfig())), "predicted_depth"
    )


_SMALL = {
    "vocab_size": 8000,
    "hidden_size": 384,
    "num_hidden_layers": 6,
    "num_attention_heads": 6,
    "intermediate_size": 1024,
}

CASES = {
    "efficientnetv2-s": _timm("tf_efficientnetv2_s"),
    "ghostnet": _timm("ghostnet_100", dynamo=True),
    "res2net50": _timm("res2net50_26w_4s"),
    "resnest14": _timm("resnest14d"),
    "hrnet-w18-small": _timm("hrnet_w18_small"),
    "nfnet-l0": _timm("eca_nfnet_l0"),
    "poolformer-s12": _timm("poolformer_s12"),
    "levit-128s": _timm("levit_128s"),
    "edgenext-xxs": _timm("edgenext_xx_small", 256),
    "mixer-s16": _timm("mixer_s16_224"),
    "efficientvit-b1": _timm("efficientvit_b1"),
    "maxvit-nano": _timm("maxvit_nano_rw_256", 256),
    "xcit-nano": _timm("xcit_nano_12_p16_224"),
    "fastvit-t8": _timm("fastvit_t8", 256),
    "pvt-v2-b0": _timm("pvt_v2_b0", dynamo=True),
    "mixnet-s": _timm("mixnet_s"),
    "squeezenet": Case(models.squeezenet1_1, image(224)),
    "s3d": Case(lambda: models.video.s3d().features, floats(1, 3, 16, 96, 96)),
    "raft-small": Case(_raft, image(128, 192)),
    "swin2sr": Case(_swin2sr, image(64)),
    "depth-anything": Case(_depth_anything, image(252)),
    "encodec-decoder": Case(lambda: T.EncodecModel(T.EncodecConfig()).decoder, floats(1, 128, 75)),
    "dac-encoder": Case(
        lambda: spread(
            T.DacModel(T.DacConfig(encoder_hidden_size=32, decoder_hidden_size=64)).encoder
        ),
        floats(1, 1, 16000),
    ),
    "modernbert": _text(T.ModernBertModel, T.ModernBertConfig(**_SMALL, pad_token_id=0)),
    "mobilebert": _text(
        T.MobileBertModel, T.MobileBertConfig(vocab_size=8000, num_hidden_layers=8)
    ),
    "mpnet": _text(T.MPNetModel, T.MPNetConfig(**_SMALL)),
}

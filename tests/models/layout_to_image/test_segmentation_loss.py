import torch

from scenewright.models.layout_to_image.model import SemanticMap
from scenewright.models.layout_to_image.segmentation_loss import SegmentationLoss

LABEL_COUNT = 4


def make_semantic_map(labels):
    """One 4 x 4 scene, whose rows are the background, two objects and the background again."""
    layers = torch.tensor([0, 1, 2, 0])[:, None].expand(4, 4)
    visibility = (layers == torch.arange(3)[:, None, None]).float()
    return SemanticMap(torch.tensor([[0, *labels]]), visibility[None], torch.zeros(1, 3, 4, 4))


def render_features(semantic_map):
    return [semantic_map.render(torch.eye(LABEL_COUNT)[semantic_map.labels]).contiguous()]


def train_probes(semantic_map):
    criterion, features = (
        SegmentationLoss([LABEL_COUNT], LABEL_COUNT),
        render_features(semantic_map),
    )
    optimizer = torch.optim.Adam(criterion.parameters(), 0.1)
    for _ in range(50):
        optimizer.zero_grad()
        criterion(features, features, semantic_map)[1].backward()
        optimizer.step()
    return criterion


def test_loss_is_higher_for_objects_of_the_wrong_class():
    semantic_map = make_semantic_map([1, 2])
    criterion, real = train_probes(semantic_map), render_features(semantic_map)
    matched_loss, _ = criterion(real, real, semantic_map)
    swapped_loss, _ = criterion(render_features(make_semantic_map([2, 1])), real, semantic_map)
    assert swapped_loss > matched_loss + 2


def test_generator_loss_has_no_gradient_in_the_background():
    semantic_map = make_semantic_map([1, 2])
    fake = torch.randn(1, LABEL_COUNT, 4, 4, requires_grad=True)
    criterion = SegmentationLoss([LABEL_COUNT], LABEL_COUNT)
    criterion([fake], render_features(semantic_map), semantic_map)[0].backward()
    assert fake.grad.any((0, 1, 3)).tolist() == [False, True, True, False]

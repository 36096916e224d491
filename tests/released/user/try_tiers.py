"""A user's test of their page on the devices of their `tiers.toml`."""


def test_it_starts(tier_page, tier_device):
    assert (tier_device.name, tier_device.page) == ("kiosk", tier_page)
    tier_page.get_by_text("Ready").wait_for(timeout=90_000)
    assert tier_page.evaluate("[navigator.deviceMemory, crossOriginIsolated]") == [2, False]
    tier_device.play_script()

"""User actions that the browser tests share."""

from playwright.sync_api import expect


def click_button(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def fill_fields(page, **fields):
    for label, text in fields.items():
        page.get_by_label(label.replace("_", " "), exact=True).fill(text)


def label_wells(page, well, control=False, **fields):
    select_well(page, well)
    fill_fields(page, **fields)
    if control:
        page.get_by_label("This is the control").check()
    click_button(page, "Apply")
    expect(page.locator(".well[aria-pressed=true]")).to_have_count(0)


def confirm_dialog(page, name):
    page.get_by_role("dialog").get_by_role("button", name=name).click()
    expect(page.get_by_role("dialog")).to_have_count(0)


def select_well(page, name):
    page.locator(f"[data-well={name}]").click()


def expect_well(page, name, labels):
    expect(page.locator(f"[data-well={name}]")).to_have_attribute("aria-label", f"{name}, {labels}")

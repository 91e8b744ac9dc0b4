// Bokeh marks a chosen button with a class alone, which a screen reader does not see.

export function render({ model, el }) {
  for (const child of model.get_child("objects")) {
    const mark = () => {
      for (const button of child.shadowRoot.querySelectorAll("button")) {
        button.ariaPressed = button.matches(".bk-active") || button.textContent.trim() === model.chosen
      }
    }
    new MutationObserver(mark).observe(child.shadowRoot, { subtree: true, childList: true, attributeFilter: ["class"] })
    model.on("chosen", mark)
    mark()
    el.append(child)
  }
}

// The page as a visitor sees it, as HTML: web components are opened out, and links are whole.
() => {
  const inert = document.implementation.createHTMLDocument("");
  const copy = (node, parent) => {
    if (node.nodeType === Node.TEXT_NODE) return parent.append(node.data);
    if (node.nodeType !== Node.ELEMENT_NODE || node.localName === "noscript") return;
    // Programs have done their work. JSON-LD is data.
    if (node.localName === "script" && !node.type.includes("ld+json")) return;
    const twin = parent.appendChild(inert.importNode(node, false));
    if (typeof node.href === "string" && node.hasAttribute("href")) twin.setAttribute("href", node.href);
    const slotted = node.localName === "slot" ? node.assignedNodes() : [];
    for (const child of slotted.length ? slotted : (node.shadowRoot ?? node).childNodes) copy(child, twin);
  };
  const holder = inert.createElement("div");
  copy(document.documentElement, holder);
  return "<!doctype html>" + holder.innerHTML;
}

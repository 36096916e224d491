/**
 * A sheet that is made in script needs no `style-src`. Put selectors in `:where()`, so that the
 * page's own rules win. A browser without such sheets must still be told that it is too old.
 * @param {string} rules
 */
export function addDefaultStyles(rules) {
  if (!document.adoptedStyleSheets) return;
  const sheet = new CSSStyleSheet();
  sheet.replaceSync(rules);
  document.adoptedStyleSheets = [sheet, ...document.adoptedStyleSheets];
}

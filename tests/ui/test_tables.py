from npu_notebook.ui.tables import Column, table_html


def test_many_rows_become_several_tables_and_none_is_lost():
    markup = table_html(({"line": line} for line in range(401)), [Column("line")])
    assert [table.count("<tbody>") for table in markup.split("<table")[1:]] == [200, 200, 1]

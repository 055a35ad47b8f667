int print_result(void);

int main(void) { return print_result(); }
